"""The review server: a loopback web application for viewing cases and correcting their timelines."""
