package grammar

import (
	"net/url"
	"strings"
)

// resolve reads the schema that the reference at path names.
func (c *compiler) resolve(reference, path string) *schema {
	target, err := url.PathUnescape(reference)
	if err != nil || target != "#" && !strings.HasPrefix(target, "#/") {
		refuse(path, `a reference must be a JSON pointer into this schema, such as "#/$defs/Name", but is %.100q`, reference)
	}
	value := c.document
	for _, step := range strings.Split(path, "/")[1:] {
		value, _ = child(value, step)
		id, _ := child(value, "$id")
		if id, ok := id.(string); ok && !strings.HasPrefix(id, "#") {
			refuse(path, `a reference within a nested "$id" is not supported`)
		}
	}
	value = c.document
	for _, step := range strings.Split(target, "/")[1:] {
		var ok bool
		if value, ok = child(value, step); !ok {
			refuse(path, "the schema has no %.100q", reference)
		}
	}
	return c.read(value, target)
}

// refuseCycles refuses a schema that comes back to itself without going into a property or item.
func (c *compiler) refuseCycles() {
	entered, left := make([]bool, len(c.schemas)), make([]bool, len(c.schemas))
	var visit func(list []*schema)
	visit = func(list []*schema) {
		for _, s := range list {
			if left[s.serial] {
				continue
			}
			if entered[s.serial] {
				refuse(s.path, `its "$ref" leads back to it, and not through a property or an item`)
			}
			entered[s.serial] = true
			visit(s.all)
			for _, u := range s.unions {
				visit(u.branches)
			}
			left[s.serial] = true
		}
	}
	visit(c.schemas)
}
