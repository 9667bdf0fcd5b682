"""The exit statuses of `scan`. This is quick to import, for the sake of `--help`."""

NONE_FLAGGED, SOME_FLAGGED, SOME_UNREADABLE, INCONCLUSIVE = 0, 3, 4, 5

STATUSES = f"""\
exit status, the first that applies:
  2  the bundle or an option was refused, or there were no images
  {SOME_UNREADABLE}  some files could not be read
  {SOME_FLAGGED}  some files were flagged
  {INCONCLUSIVE}  none was flagged, but for some the bundle is not known to catch attacks
  {NONE_FLAGGED}  none was flagged, and the bundle was measured to catch attacks in such files"""
