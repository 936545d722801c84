"""Jobs on which we are timed beside other libraries. Run them with `make compare`."""
