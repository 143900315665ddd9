package main

import (
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"
)

// A pair is one request with both of its outcomes.
type pair struct {
	request
	// The whole file, as the router got it.
	text          string
	nginx, router *outcome
	// What it takes to ask nginx again: the file, and this request after those that have used up its limits.
	bench  *bench
	file   *file
	series []request
}

func (b *bench) pairs(f *file, requests []request, theirs, ours []*outcome) []*pair {
	pairs, text := make([]*pair, len(requests)), f.root.render(router, "")
	for index, next := range requests {
		pairs[index] = &pair{next, text, theirs[index], ours[index], b, f, requests[index-next.repeat : index+1]}
	}
	return pairs
}

// without gives the pair that there would be if nginx's file lacked the directives that start with one of these texts.
// A rule finds out in this way whether they are all that lies behind a difference.
func (p *pair) without(starts ...string) *pair {
	changed, edited := *p, *p.file
	edited.root = p.file.root.without(starts)
	outcomes := must(p.bench.run(nginx, &edited, p.series))
	changed.file, changed.text, changed.nginx = &edited, edited.root.render(router, ""), outcomes[len(outcomes)-1]
	return &changed
}

// agreesWithout tells whether the guide lists all that differs once those directives are gone. The rules are asked
// again only about a smaller file, since they would otherwise ask each other for ever.
func (p *pair) agreesWithout(starts ...string) bool {
	smaller := p.without(starts...)
	if smaller.text == p.text {
		return false
	}
	unlisted, _ := smaller.judge()
	return unlisted == nil
}

func (p *pair) has(text string) bool {
	return strings.Contains(p.text, text)
}

var requestID = regexp.MustCompile(`^[0-9a-f]{32}$`)

// flat gives everything that is compared, by name.
func (o *outcome) flat() map[string]string {
	all := map[string]string{"status": fmt.Sprint(o.status), "body": o.body}
	for name, value := range o.headers {
		all["reply "+name] = value
	}
	delete(all, "reply date")
	for index, got := range o.arrivals {
		start := fmt.Sprint("arrival ", index+1, " ")
		all["services"] += got.service + " "
		all[start+"method"], all[start+"target"], all[start+"body"] = got.method, got.target, got.body
		all[start+"TLS"] = fmt.Sprint(got.serverName, " ", got.hasCertificate)
		for name, value := range got.headers {
			all[start+name] = value
		}
		if requestID.MatchString(got.headers["x-id"]) {
			all[start+"x-id"] = "an id"
		}
	}
	return all
}

// differences gives the names of what differs, and both values of each.
func (p *pair) differences() map[string]string {
	theirs, ours, found := p.nginx.flat(), p.router.flat(), map[string]string{}
	for _, side := range []map[string]string{theirs, ours} {
		for name := range side {
			left, inNginx := theirs[name]
			right, inRouter := ours[name]
			if left != right || inNginx != inRouter {
				found[name] = fmt.Sprintf("nginx %.200q, router %.200q", left, right)
			}
		}
	}
	return found
}

// judge gives the differences that the guide does not list, or else the name of the rule that has excused the request
// as a whole, if one has.
func (p *pair) judge() (unlisted map[string]string, excuse string) {
	adjusted := *p
	adjusted.nginx, adjusted.router = p.nginx.clone(), p.router.clone()
	for _, rule := range adjustments {
		rule.apply(&adjusted)
	}
	if unlisted = adjusted.differences(); len(unlisted) == 0 {
		return nil, ""
	}
	for _, rule := range excuses() {
		if rule.holds(p) {
			return nil, rule.name
		}
	}
	return unlisted, ""
}

func (o *outcome) clone() *outcome {
	copied := *o
	copied.headers, copied.arrivals = maps.Clone(o.headers), slices.Clone(o.arrivals)
	for index, got := range copied.arrivals {
		inner := *got
		inner.headers = maps.Clone(got.headers)
		copied.arrivals[index] = &inner
	}
	return &copied
}
