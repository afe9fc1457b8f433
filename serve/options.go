package serve

import (
	"cmp"
	"errors"
	"fmt"
	"net"
	"slices"
	"time"

	"go.uber.org/zap"

	"github.com/weft/weft/models"
)

// Options adjusts [New]. The zero Options is for a listener on loopback: on any other, set
// APIKey and Hosts.
type Options struct {
	// Name is what clients call the model. The default is "weft".
	Name string
	// Defaults has the settings that a request leaves out. The default is [models.Model.Defaults].
	Defaults *models.Request

	// APIKey, if set, is the bearer token that every path but /health requires.
	APIKey string
	// Hosts are the names, with no port, that a request's Host and Origin may have besides
	// this machine's own. [AnyHost] lifts the check.
	Hosts []string

	// MaxQueue is how many sequences may wait beyond the model's batch. More get a 429. The default is 1,024.
	MaxQueue int
	// MaxBody is the size of a request's body, in bytes. The default is 16 MiB.
	MaxBody int64
	// ClientTimeout is how long a client has for its header, for its body, and to take
	// each 64 KiB of a reply. The default is 30 seconds.
	ClientTimeout time.Duration
	// MaxConnections is how many [Server.Serve] keeps open. The default is 8,192.
	MaxConnections int
	// Drain is how long [Server.Serve] lets open requests run once it is told to stop. The default is 25 seconds.
	Drain time.Duration

	// Logger gets a line for each request: at the level of errors if the server was at fault,
	// and otherwise of information. No line has a prompt, a reply or a key.
	Logger *zap.Logger
}

// AnyHost allows every Host and Origin, if it is in [Options.Hosts].
const AnyHost = "*"

// The limits that no option changes. Those of a [models.Request] apply too.
const (
	maxHeader     = 32 << 10
	maxDepth      = 128
	maxContainers = 1 << 18 // lists, objects and keys in one body
	maxMessages   = 1 << 14 // and parts, or calls, in one
	maxInputs     = 2048    // prompts, or texts to embed
	maxLogProbs   = 1 << 22 // in one reply, alternatives included

	// Open requests hold at most so many bodies of the largest size, not counting the start of each.
	largeBodies, smallBody = 32, 64 << 10

	idleTimeout = 2 * time.Minute
	lastWords   = 2 * time.Second // for the errors that end a drain to be written
)

// Check reports what [New] would refuse, so that it can be asked before a model is loaded.
func (o *Options) Check() error {
	if o.MaxQueue < 0 || o.MaxBody < 0 || o.MaxConnections < 0 || o.ClientTimeout < 0 || o.Drain < 0 {
		return errors.New("a server's limits and timeouts must not be negative")
	}
	if o.MaxQueue > 1<<20 || o.MaxBody > 1<<30 {
		return errors.New("a server's queue has at most 2^20 places, and a body at most 1 GiB")
	}
	for _, host := range o.Hosts {
		if _, _, err := net.SplitHostPort(host); err == nil || host == "" {
			return fmt.Errorf("an allowed host is a name with no scheme or port, not %q", host)
		}
	}
	return nil
}

func (o *Options) complete() {
	o.Name, o.Hosts, o.Logger = cmp.Or(o.Name, "weft"), slices.Clone(o.Hosts), cmp.Or(o.Logger, zap.NewNop())
	o.MaxQueue, o.MaxBody, o.MaxConnections = cmp.Or(o.MaxQueue, 1024), cmp.Or(o.MaxBody, 16<<20), cmp.Or(o.MaxConnections, 8192)
	// A drain ends before the 30 seconds that Kubernetes allows by default.
	o.ClientTimeout, o.Drain = cmp.Or(o.ClientTimeout, 30*time.Second), cmp.Or(o.Drain, 25*time.Second)
}
