"""What a person or a worker can do and ask. Every front end calls these, and only parses and renders."""
