"""The asv suite: time, peak memory and lost digits of every public function."""
