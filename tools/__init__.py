"""What ./run runs."""

from pathlib import Path

CHECKOUT = Path(__file__).resolve().parent.parent
