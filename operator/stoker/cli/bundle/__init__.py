"""stoker bundle: a support archive with secrets redacted."""
