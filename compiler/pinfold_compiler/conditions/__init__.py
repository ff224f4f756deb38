"""Conditions, read as trees and checked against the pinned schemas."""
