"""Giving runs their scores, by one path for every source of runs."""
