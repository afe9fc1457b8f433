package main

import (
	"bufio"
	"context"
	"fmt"
	"io"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/weft/weft/internal/need"
	"github.com/weft/weft/internal/ranktest"
)

// A deployment is weft serve as a user starts it, under a launcher or not.
type deployment struct {
	t      *testing.T
	cmd    *exec.Cmd
	url    string
	pids   string // a folder with a file for each rank
	output ranktest.Output
	wait   func() error
}

func deploy(t *testing.T, launcher []string, args ...string) *deployment {
	d := &deployment{t: t, pids: t.TempDir()}
	// Each launcher names the rank in its own way. weft's ticket starts with it.
	const note = `rank=${OMPI_COMM_WORLD_RANK:-${PMI_RANK:-${WEFT_LAUNCH:-0}}}; echo $$ > "$0/${rank%%[!0-9]*}"; exec "$@"`
	line := append(append(launcher, "sh", "-c", note, d.pids), asRank(append([]string{"serve", "--port", "0"}, args...)...)...)
	ctx, cancel := context.WithTimeout(context.Background(), 10*time.Minute)
	d.cmd = exec.CommandContext(ctx, line[0], line[1:]...)
	d.cmd.Env = append(os.Environ(), keyVariable+"=")
	d.cmd.Stdout, d.cmd.Stderr = &d.output, &d.output
	d.cmd.Cancel, d.cmd.WaitDelay = func() error { return d.cmd.Process.Signal(syscall.SIGTERM) }, time.Minute
	require.NoError(t, d.cmd.Start())
	ended := make(chan struct{})
	d.wait = sync.OnceValue(func() error { defer close(ended); return d.cmd.Wait() })
	go func() { _ = d.wait() }()
	t.Cleanup(func() { cancel(); <-ended })
	for ready := regexp.MustCompile(`serving .* at (\S+)/v1\n`); d.url == ""; {
		select {
		case <-ended:
			require.FailNow(t, "the server ended", d.output.String())
		case <-time.After(10 * time.Millisecond):
			if found := ready.FindStringSubmatch(d.output.String()); found != nil {
				d.url = found[1]
			}
		}
	}
	return d
}

func (d *deployment) signal(rank int, s syscall.Signal) {
	require.NoError(d.t, syscall.Kill(ranktest.Must(strconv.Atoi(strings.TrimSpace(readFile(d.t, d.pids, fmt.Sprint(rank))))), s))
}

// begin returns once a stream has its first token, with a function that reads the rest.
func (d *deployment) begin(tokens int) (rest func() string) {
	body := fmt.Sprintf(`{"prompt":[5],"max_tokens":%d,"ignore_eos":true,"stream":true}`, tokens)
	response, err := http.Post(d.url+"/v1/completions", "application/json", strings.NewReader(body))
	require.NoError(d.t, err)
	d.t.Cleanup(func() { response.Body.Close() })
	stream := bufio.NewReader(response.Body)
	require.Contains(d.t, ranktest.Must(stream.ReadString('\n')), "text_completion")
	return func() string { return string(ranktest.Must(io.ReadAll(stream))) }
}

// hold opens a request that stays open until the function is called, which sends its body and reads the reply.
func (d *deployment) hold() (finish func() string) {
	body, sender := io.Pipe()
	request := ranktest.Must(http.NewRequestWithContext(d.t.Context(), http.MethodPost, d.url+"/v1/completions", body))
	reply := make(chan string, 1)
	go func() { reply <- fetched(http.DefaultClient.Do(request)) }()
	d.until("/metrics", "\nweft_requests_open 1\n")
	return func() string {
		_, _ = io.WriteString(sender, `{"prompt":[5],"max_tokens":50,"ignore_eos":true,"stream":true}`) // the reply shows a failure
		sender.Close()
		return <-reply
	}
}

func fetched(response *http.Response, err error) string {
	if err != nil {
		return err.Error()
	}
	defer response.Body.Close()
	text, err := io.ReadAll(response.Body)
	return fmt.Sprint(string(text), err)
}

func (d *deployment) until(path, says string) {
	get := func() bool { return strings.Contains(fetched(http.Get(d.url+path)), says) }
	require.Eventually(d.t, get, time.Minute, 5*time.Millisecond, "%s never said %q", path, says)
}

func TestSIGTERMDrains(t *testing.T) {
	for name, launcher := range map[string][]string{
		"alone":       nil,
		"weft launch": asRank("launch", "-n", "2", "--"),
		"MPICH":       {"mpiexec.mpich", "-n", "2"},
		"Open MPI":    {"mpirun.openmpi", "--allow-run-as-root", "--oversubscribe", "-n", "2"},
	} {
		t.Run(name, func(t *testing.T) {
			if strings.Contains(name, "MPI") {
				need.MPI(t)
			}
			d := deploy(t, launcher, llama)
			finish := d.hold()
			if name == "Open MPI" { // whose launcher allows only a second
				d.signal(0, syscall.SIGTERM)
			} else {
				require.NoError(t, d.cmd.Process.Signal(syscall.SIGTERM))
			}
			d.until("/health", "shutting_down")
			for rank := range ranktest.Must(os.ReadDir(d.pids)) { // as from a supervisor that signals every process
				d.signal(rank, syscall.SIGTERM)
			}
			require.Contains(t, finish(), "data: [DONE]")
			require.NoError(t, d.wait(), d.output.String())
			require.Equal(t, 1, strings.Count(d.output.String(), "\n"), d.output.String())
		})
	}
}

func TestServeEndsWhenARankDies(t *testing.T) {
	dir := checkpointWith(t, "config.json", `"max_position_embeddings": 128`, `"max_position_embeddings": 32768`)
	launcher := asRank("launch", "-n", "2", "--")
	d := deploy(t, launcher, dir)
	rest := d.begin(32000)
	d.signal(1, syscall.SIGKILL)
	require.Regexp(t, `data: {"error":{"code":"model_stopped".*\n\n$`, rest())
	require.Error(t, d.wait())
	require.Regexp(t, `ERROR\trequest\t.*rank 1`, d.output.String())

	// An idle server finds out too, before its launcher would tell it to stop.
	d = deploy(t, launcher, dir)
	d.signal(1, syscall.SIGKILL)
	require.Error(t, d.wait())
	require.Regexp(t, `(?s)weft: .*rank 1.*\nweft: rank 1 was killed`, d.output.String())
}

// The clients are in a module and a script of their own, so that nothing else needs them.
func TestOpenAIsClients(t *testing.T) {
	need.OpenAI(t)
	const key = "shuttle"
	args := []string{defaultModel, "--api-key", key, "--context", "1024"}
	// The model's own template has no place for tools.
	plain, withTools := deploy(t, nil, args...), deploy(t, nil, append(args, "--chat-template", "../../tokenizer/testdata/templates/hermes.jinja")...)
	for name, line := range map[string][]string{
		"Go":     {"go", "test", "-count=1", "-vet=off", "-gcflags=github.com/openai/...=-N -l -dwarf=false", "."}, // it is large, and slow to optimise
		"Python": {"python3", "client.py"},
	} {
		t.Run(name, func(t *testing.T) {
			client := exec.CommandContext(t.Context(), line[0], line[1:]...)
			client.Dir = filepath.Join("testdata", "clients")
			client.Env = append(os.Environ(), "WEFT_URL="+plain.url+"/v1", "WEFT_TOOLS_URL="+withTools.url+"/v1", keyVariable+"="+key, "no_proxy=127.0.0.1,"+os.Getenv("no_proxy"))
			output, err := client.CombinedOutput()
			require.NoError(t, err, "%s", output)
		})
	}
}
