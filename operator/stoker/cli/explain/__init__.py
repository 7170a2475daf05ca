"""stoker explain: fetch the inputs, evaluate them with pure functions, and render the result."""
