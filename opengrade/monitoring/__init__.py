"""Scoring production traces as they come, and raising an alert when failures rise."""
