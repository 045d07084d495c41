"""The opt-in settings of docs/tuning.md, all on."""

TUNED = {"OXIPQ_STATEMENT_CACHE": 100, "OXIPQ_PIPELINE_BEGIN": 1, "OXIPQ_BUSY_POLL": "100us"}
