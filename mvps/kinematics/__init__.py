"""Rigid segments fitted to poses, and the joint angles between them."""
