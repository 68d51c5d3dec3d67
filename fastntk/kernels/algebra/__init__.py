"""The folder under which the pickles of releases 0.2.0 and 0.3.0 name the algebra."""
