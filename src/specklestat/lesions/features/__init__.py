"""The features of an outlined lesion. `measurement` brings the other modules together."""
