"""The former home of GECO's credit."""

from gecobench.data.sources import built_in_credits

CREDIT = next(credit for credit in built_in_credits() if credit.startswith("GECO"))
