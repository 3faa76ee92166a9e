"""The folders that workers write to, and safe ways to read what they leave."""
