"""What an operator's set-up works with: its context, its options and its errors."""
