"""Conversations: sessions, their turns, and the loop in which a model works."""
