package main

// summarize notes the run that the command's job summary is about.
func (a *app) summarize(s snapshot) { a.summarized = &s }
