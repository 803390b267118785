"""Restating observations under any likelihood as the true image plus simple noise."""
