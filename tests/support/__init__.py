"""What the pytest tests share. The fixtures are in conftest.py."""
