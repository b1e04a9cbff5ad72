"""The reader of generic label sheets: layout detection, time formats and conversion to segments."""
