"""The DRA driver, which publishes ResourceSlices and prepares claims."""
