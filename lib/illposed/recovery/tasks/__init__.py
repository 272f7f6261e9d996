"""The tasks: each turns source images into training, validation and test pairs."""
