"""Exports clips, videos with chapters and subtitles from timelines."""
