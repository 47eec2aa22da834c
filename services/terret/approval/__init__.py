"""Allows, denies or asks about tool calls, and keeps the requests that wait for a person."""
