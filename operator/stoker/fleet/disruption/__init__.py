"""The budget, permits and timeouts that every disruptive operation shares."""
