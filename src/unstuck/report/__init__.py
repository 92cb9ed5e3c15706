"""Figures, findings in words, and the HTML pages that hold them."""
