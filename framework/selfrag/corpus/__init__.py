"""From downloads and files to passages and split questions."""
