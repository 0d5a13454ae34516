"""Roads as a graph of lanes, with a route along them and the places where other lanes cross it."""
