"""What runs chapters and makes pages of them. Chapters themselves call `illposed.report`."""

import sys

# jsonschema can do without it, no notebook's schema needs it, and it takes two seconds to import.
sys.modules.setdefault("rfc3987_syntax", None)  # type: ignore[arg-type]
