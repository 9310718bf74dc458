"""What a user can do about a value that their traces do not hold."""

CAPTURE = "Switch content capture on: see docs/guides/trace-a-pipeline.md."
RAISE_COUNT_LIMIT = "Raise OTEL_SPAN_ATTRIBUTE_COUNT_LIMIT, say to 10000."
RAISE_LENGTH_LIMIT = "Unset or raise OTEL_ATTRIBUTE_VALUE_LENGTH_LIMIT."
RECORD_THE_LIST = "Record the final list in a span of its own, for instance with spanscore.emit."
