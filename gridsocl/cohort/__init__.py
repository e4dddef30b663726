"""Many learners at once, on top of `infer`."""
