"""The data model of a scan: its dimensions, kind of signal, geometry and units."""
