"""The few operations that emit IR. They trust their callers to check shapes and dtypes."""
