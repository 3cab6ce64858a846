"""A checkpointer and a store for LangGraph."""

from sheafdb.langgraph._saver import SheafSaver
from sheafdb.langgraph._store import SheafStore

__all__ = ["SheafSaver", "SheafStore"]
