"""A user's captum class as a method."""

from captum.attr import FeatureAblation

import gecobench

ablation = gecobench.captum_method(FeatureAblation)
