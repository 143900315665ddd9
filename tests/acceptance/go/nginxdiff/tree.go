package main

import (
	"regexp"
	"slices"
	"strings"
)

// A node is a directive, perhaps with a block. The root has no text.
type node struct {
	text     string
	children []*node
	isBlock  bool
	// A line that the directives around it need, and that shrinking must leave.
	isNeeded bool
	// A line that this build of nginx does not know, and so does not get.
	isRouterOnly bool
}

func line(words ...string) *node {
	return &node{text: strings.Join(words, " ")}
}

func needed(words ...string) *node {
	return &node{text: strings.Join(words, " "), isNeeded: true}
}

func block(text string, children ...*node) *node {
	return &node{text: text, children: children, isBlock: true}
}

func (n *node) add(children ...*node) {
	n.children = append(n.children, children...)
}

func (n *node) name() string {
	name, _, _ := strings.Cut(n.text, " ")
	return name
}

func (n *node) has(name string) bool {
	return slices.ContainsFunc(n.children, func(child *node) bool { return child.name() == name })
}

// nestsUpstreams tells whether a location with a `proxy_pass` has another such location within it.
func (n *node) nestsUpstreams() bool {
	passes := func(child *node) bool { return strings.Contains(child.render(router, ""), "proxy_pass ") }
	return n.has("proxy_pass") && slices.ContainsFunc(n.children, passes) || slices.ContainsFunc(n.children, (*node).nestsUpstreams)
}

func (n *node) remove(name string) {
	n.children = slices.DeleteFunc(n.children, func(child *node) bool { return child.name() == name })
}

func (n *node) clone() *node {
	return n.without(nil)
}

// without gives a copy that lacks, at any depth, the directives that start with one of these texts.
func (n *node) without(starts []string) *node {
	copied := *n
	copied.children = nil
	for _, child := range n.children {
		if !slices.ContainsFunc(starts, func(start string) bool { return strings.HasPrefix(child.text, start) }) {
			copied.add(child.without(starts))
		}
	}
	return &copied
}

// render writes the directives within a node.
func (n *node) render(reader proxy, indent string) string {
	var out strings.Builder
	for _, child := range n.children {
		switch {
		case child.isRouterOnly && reader == nginx:
		case child.isBlock:
			out.WriteString(indent + child.text + " {\n" + child.render(reader, indent+"  ") + indent + "}\n")
		default:
			out.WriteString(indent + child.text + ";\n")
		}
	}
	return out.String()
}

var (
	variable  = regexp.MustCompile(`\$\{?(\w+)`)
	parameter = regexp.MustCompile(`^[a-z][a-z0-9_]*`)
)

// cover notes each directive within a node, each `directive word`, and each `$variable`.
func (n *node) cover(covered map[string]bool) {
	for _, child := range n.children {
		words := strings.Fields(child.text)
		covered[words[0]] = true
		for _, word := range words[1:] {
			covered[words[0]+" "+parameter.FindString(word)] = true
		}
		for _, found := range variable.FindAllStringSubmatch(child.text, -1) {
			covered["$"+found[1]] = true
		}
		child.cover(covered)
	}
}
