"""Where verdicts, tags and applied fixes are kept, and the queries behind the review panel."""
