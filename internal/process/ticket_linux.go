package process

import "fmt"

// variable holds a child's ticket.
const variable = "WEFT_LAUNCH"

const maxRanks = 64

// A ticket is what the launcher tells a child. The two may be of different
// releases, so fields are only ever added, and those at the end that a child does
// not know are ignored.
type ticket struct {
	rank, ranks int
	socket      int    // the child's descriptor
	inode       uint64 // the socket's, which tells it from whatever else has that number
	ownCores    bool
}

const ticketFormat = "%d,%d,%d,%d,%t"

func (t ticket) String() string {
	return fmt.Sprintf(ticketFormat, t.rank, t.ranks, t.socket, t.inode, t.ownCores)
}

// parseTicket is the inverse of [ticket.String], for one that a launcher could write.
func parseTicket(text string) (t ticket, ok bool) {
	_, err := fmt.Sscanf(text, ticketFormat, &t.rank, &t.ranks, &t.socket, &t.inode, &t.ownCores)
	return t, err == nil && 0 <= t.rank && t.rank < t.ranks && t.ranks <= maxRanks && t.socket >= 0
}
