"""The napari viewer. It needs the extra `viewer`, and only calls the other packages."""
