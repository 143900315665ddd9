package main

import "slices"

// shrink takes out every directive and header without which the difference in `kept` stays as it is. It brings
// `unlisted` up to date. It gives up if these requests alone do not show the difference.
func (b *bench) shrink(f *file, requests []request, kept string, unlisted *map[string]string) bool {
	differs := func() bool {
		pairs, _, err := b.both(f, requests)
		if err != nil {
			return false
		}
		found, _ := pairs[len(pairs)-1].judge()
		if found[kept] != (*unlisted)[kept] {
			return false
		}
		*unlisted = found
		return true
	}
	if !differs() {
		return false
	}
	// nginx starts much faster than the router, so it alone is asked first what does not matter.
	inNginx := func() map[string]string {
		outcomes, err := b.run(nginx, f, requests)
		if err != nil {
			return nil
		}
		return outcomes[len(outcomes)-1].flat()
	}
	whole, before := f.root.clone(), inNginx()
	shrinkBlock(f.root, func() bool {
		after := inNginx()
		return after != nil && after[kept] == before[kept] && after["status"] == before["status"] && after["services"] == before["services"]
	})
	if !differs() {
		f.root.children = whole.children
	}
	for shrinkBlock(f.root, differs) {
	}
	shrinkHeaders(requests, differs)
	return true
}

func shrinkHeaders(requests []request, differs func() bool) {
	set := func(headers []string) {
		for at := range requests {
			requests[at].headers = headers
		}
	}
	for index := len(requests[0].headers) - 1; index >= 0; index-- {
		all := requests[0].headers
		if set(slices.Delete(slices.Clone(all), index, index+1)); !differs() {
			set(all)
		}
	}
}

// shrinkBlock tries a block's own directives before those within them, since they take more with them. It tells whether
// any could go.
func shrinkBlock(parent *node, holds func() bool) bool {
	hasShrunk := false
	without := func(goes func(*node) bool) {
		all := parent.children
		parent.children = slices.DeleteFunc(slices.Clone(all), func(it *node) bool { return !it.isNeeded && goes(it) })
		if len(parent.children) < len(all) && holds() {
			hasShrunk = true
		} else {
			parent.children = all
		}
	}
	without(func(it *node) bool { return !it.isBlock })
	for _, child := range slices.Backward(parent.children) {
		without(func(it *node) bool { return it == child })
	}
	for _, child := range parent.children {
		hasShrunk = shrinkBlock(child, holds) || hasShrunk
	}
	return hasShrunk
}
