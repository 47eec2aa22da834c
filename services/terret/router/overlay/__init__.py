"""What scientia-atlas has measured of the models, laid over the catalog and the ranking."""
