"""The console: the operator's web page for a study and for the session that is running on it.

Start with app.py, which builds the server. relay.py connects the browser to the session, and episodes.py,
overview.py and trials.py hold the HTTP routes. The page is in static/, and starts at main.js.
"""
