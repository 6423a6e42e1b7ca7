package diagnose

// crashInWorkerCleanup: a forked worker leaves through _exit, so its clean-up is in no phase of teardown, and
// its parent often ends well whatever became of it. Only the name of a function shows what the worker was doing.
func crashInWorkerCleanup(p *process) []*draft {
	cleanup, sign := p.stopFunction(p.victim)
	if !p.Forked || sign != inStopFunction {
		return nil
	}
	d := &draft{identity: []string{cleanup.stable(), innermost(p.victim.Stack).stable()}}
	d.cite(judgement("a function of that name is part of the worker's teardown"))
	d.Title = "a forked worker crashed in its clean-up"
	d.say("Process %d, a forked worker, crashed in or under %s.", p.PID, cleanup.placed())
	d.say("%s Nothing ties the crash to an earlier destructor.", p.died())
	d.Fix = "start from the crashing frame, and have the parent check how its workers end."
	d.Parties = []string{cleanup.frame.Function}
	return []*draft{p.blame(d, context)}
}
