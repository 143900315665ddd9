// Command nginxdiff makes up nginx files and requests for them, and runs each through nginx and through the router. It
// compares the replies, and what the upstreams and the auth service got. For a difference that the migration guide does
// not list, it prints the smallest file that shows it. Its last line is a summary in JSON.
//
// It uses fixed ports on loopback and writes to its working directory, so test_nginx_generated.py gives it a network
// and a folder of its own.
package main

import (
	"encoding/json"
	"flag"
	"fmt"
	"maps"
	"os"
	"regexp"
	"runtime"
	"runtime/debug"
	"slices"
	"strings"
)

type summary struct {
	// The files that both proxies have served, and their requests.
	Files, Requests int
	// The files that show a difference which the guide does not list.
	Differing int
	// How many files the router has refused, by the reason that it gave.
	Refused map[string]int
	// How many requests each rule has excused as a whole.
	Excused map[string]int
	// The directives, parameters and variables that the files have had.
	Covered map[string]bool
}

var place = regexp.MustCompile(`^.*router\.conf:\d+: `)

func main() {
	nginxProgram := flag.String("nginx", "", "the nginx program")
	mimeTypes := flag.String("mime-types", "", "the mime.types that comes with it")
	routerProgram := flag.String("router", "", "the router")
	first := flag.Uint64("first", 1, "the number of the first file, which is its seed")
	count := flag.Int("files", 100, "how many files both must have served")
	shown := flag.Int("shrink", 3, "how many differing files to shrink; the others are shown by their differences alone")
	flag.Parse()
	runtime.GOMAXPROCS(1)
	debug.SetGCPercent(1000)

	writeSite()
	certificate := writeCertificate()
	b := &bench{
		programs:  map[proxy]string{nginx: *nginxProgram, router: *routerProgram},
		mimeTypes: *mimeTypes,
		services:  startServices(certificate),
		client:    &client{certificate: certificate, open: map[string]*connection{}},
	}
	total := summary{Refused: map[string]int{}, Excused: map[string]int{}, Covered: map[string]bool{}}
	for number := *first; total.Files < *count && number < *first+2*uint64(*count); number++ {
		b.try(generate(number), &total, total.Differing < *shown)
	}
	check(json.NewEncoder(os.Stdout).Encode(total))
}

// both gives the pairs of outcomes, or the refusal of the first proxy that has refused the file.
func (b *bench) both(f *file, requests []request) ([]*pair, proxy, error) {
	theirs, err := b.run(nginx, f, requests)
	if err != nil {
		return nil, nginx, err
	}
	ours, err := b.run(router, f, requests)
	if err != nil {
		return nil, router, err
	}
	return b.pairs(f, requests, theirs, ours), router, nil
}

func (b *bench) try(f *file, total *summary, mayShrink bool) {
	requests := f.requests()
	pairs, refuser, err := b.both(f, requests)
	if err != nil && refuser == nginx {
		fmt.Printf("file %d: nginx refuses it: %s\n", f.number, err)
		total.Differing++
		return
	} else if err != nil {
		first, _, _ := strings.Cut(err.Error(), "\n")
		total.Refused[place.ReplaceAllString(first, "")]++
		return
	}
	total.Files, total.Requests = total.Files+1, total.Requests+len(pairs)
	f.root.cover(total.Covered)
	for _, p := range pairs {
		unlisted, excuse := p.judge()
		if excuse != "" {
			total.Excused[excuse]++
		}
		if unlisted != nil {
			total.Differing++
			b.report(f, p.series, unlisted, mayShrink)
			return
		}
	}
}

// report shows the last of some requests, which differs. The others use up its limits.
func (b *bench) report(f *file, requests []request, unlisted map[string]string, mayShrink bool) {
	names := slices.Sorted(maps.Keys(unlisted))
	kept := names[0]
	if unlisted["status"] != "" {
		kept = "status"
	}
	fmt.Printf("file %d differs:\n", f.number)
	if mayShrink && b.shrink(f, requests, kept, &unlisted) {
		fmt.Print(f.root.render(router, "    "))
	}
	last := requests[len(requests)-1]
	fmt.Printf("  %d times from %s to port %d: %.300q\n", len(requests), last.from, last.port, last.bytes())
	for _, name := range slices.Sorted(maps.Keys(unlisted)) {
		fmt.Printf("  %s: %s\n", name, unlisted[name])
	}
}
