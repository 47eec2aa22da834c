// Tasks in lanes by state. The lanes are one stop for Tab, and the arrow keys move among their cards.
import { ListTodo, Lock, Plus } from "lucide-react";
import { type KeyboardEvent, memo, use, useEffect, useId, useLayoutEffect, useRef, useState } from "react";
import { Link, useSearchParams } from "wouter";
import { useMay, usePages } from "../../api/queries";
import { useWorkspace } from "../../shell/layout";
import { Button } from "../../ui/Button";
import { SearchBox } from "../../ui/Form";
import { count, money, plural, visible } from "../../ui/format";
import { Badge, Ticks } from "../../ui/Marks";
import { Frame } from "../../ui/Page";
import { Empty, Loaded, More, Problem } from "../../ui/States";
import { Submit } from "./Submit";
import { Tab, useSetParameter, WorkspaceFilter } from "./Tab";
import style from "./Tasks.module.css";
import { isFinished, LANES, type Lane, laneOf, PRIORITIES, Priority, type Task, TaskStatus, titleOf } from "./task";

const PAGE = 500;
const FIRST_CARDS = 30;

export function Board() {
  const workspace_id = useWorkspace();
  const search = useSearchParams()[0].get("q") ?? "";
  const set = useSetParameter();
  const [submitting, setSubmitting] = useState(false);
  const newest = usePages("ListTasks", { workspace_id, limit: PAGE }, (page) => page.tasks);
  // However many have finished since, an old task that has not is on the board.
  const older = usePages("ListTasks", { workspace_id, unfinished: true, limit: PAGE }, (page) => page.tasks, {
    enabled: newest.hasNextPage,
  });
  // Those at work are the oldest, and so on the last page.
  const { hasNextPage, isFetching, isError, fetchNextPage } = older;
  useEffect(() => {
    if (hasNextPage && !isFetching && !isError) void fetchNextPage();
  }, [hasNextPage, isFetching, isError, fetchNextPage]);
  const submit = useMay("member") && (
    <Button icon={Plus} onClick={() => setSubmitting(true)}>
      New task
    </Button>
  );
  const listed = [...((newest.hasNextPage && older.data) || []), ...(newest.data ?? [])];
  const tasks = new Map(listed.map((task) => [task.task_id, task]));
  const found = [...tasks.values()].filter((task) => matches(task, search));
  return (
    <Tab actions={submit}>
      <div className="stack">
        <div className={style.filters}>
          <WorkspaceFilter />
          <SearchBox label="Filter the tasks" value={search} onChange={({ target }) => set("q", target.value)} />
          {tasks.size > 0 && (
            <span className="muted" role="status">
              {plural(found.length, "task")}, {money(found.reduce((sum, task) => sum + task.cost_usd, 0))}
            </span>
          )}
        </div>
        <Loaded
          query={newest}
          empty={
            <Empty icon={ListTodo} title="There is no task">
              An agent does each task in a clone of the workspace, which is checked and merged back.
            </Empty>
          }
        >
          {() => <Lanes shown={found} all={tasks} />}
        </Loaded>
        <Problem error={older.error} />
        {newest.hasNextPage && (
          <p className="muted">Older finished tasks are not on the board yet, nor in its figures.</p>
        )}
        <More query={newest} />
      </div>
      {submitting && <Submit workspaceId={workspace_id} onClose={() => setSubmitting(false)} />}
    </Tab>
  );
}

function matches({ task_id, name, prompt, agent, status, priority, files }: Task, search: string): boolean {
  if (!search) return true;
  const text = [task_id, name, prompt, agent, status, priority, ...files].join(" ").toLowerCase();
  return search
    .toLowerCase()
    .split(/\s+/)
    .every((word) => text.includes(word));
}

function inOrder(a: Task, b: Task): number {
  if (isFinished(a)) return Date.parse(b.finished_at ?? "") - Date.parse(a.finished_at ?? "");
  const rank = (task: Task) => PRIORITIES.indexOf(task.priority || "normal");
  return rank(a) - rank(b) || (a.task_id < b.task_id ? -1 : 1);
}

function Lanes({ shown, all }: { shown: Task[]; all: Map<string, Task> }) {
  const id = useId();
  const Heading = use(Frame).docked ? "h3" : "h2";
  const board = useRef<HTMLDivElement>(null);
  const [room, setRoom] = useState<Partial<Record<Lane, number>>>({});
  const [current, setCurrent] = useState("");
  const held = useRef(false);
  const lanes = LANES.map((lane) => shown.filter((task) => laneOf(task) === lane).sort(inOrder));
  const stop = shown.some((task) => task.task_id === current) ? current : lanes.flat()[0]?.task_id;
  // A card that changes lanes is made anew, and would lose the focus.
  useLayoutEffect(() => {
    const card = board.current?.querySelector<HTMLElement>("a[tabindex='0']");
    const lost = document.activeElement === document.body || document.activeElement?.matches("[data-card]");
    if (held.current && lost && card !== document.activeElement) card?.focus();
  });

  function move(event: KeyboardEvent) {
    if (!(event.target as Element).matches("[data-card]") || event.altKey || event.ctrlKey || event.metaKey) return;
    const filled = lanes.filter((tasks) => tasks.length);
    const across = filled.findIndex((tasks) => tasks.some((task) => task.task_id === stop));
    const lane = filled[across] ?? [];
    const down = lane.findIndex((task) => task.task_id === stop);
    const beside = (tasks: Task[] = []) => tasks[Math.min(down, tasks.length - 1, FIRST_CARDS - 1)];
    const targets: Record<string, Task | undefined> = {
      ArrowDown: lane[down + 1] ?? filled[across + 1]?.[0],
      ArrowUp: lane[down - 1] ?? filled[across - 1]?.slice(0, FIRST_CARDS).at(-1),
      ArrowLeft: beside(filled[across - 1]),
      ArrowRight: beside(filled[across + 1]),
      Home: lane[0],
      End: lane.at(-1),
    };
    if (!(event.key in targets)) return;
    event.preventDefault();
    held.current = true;
    setCurrent(targets[event.key]?.task_id ?? current);
  }

  return (
    // biome-ignore lint/a11y/noStaticElementInteractions: the keys come from its links
    <div
      ref={board}
      className={style.board}
      onKeyDown={move}
      onFocus={({ target }) => {
        held.current = Boolean(target.dataset.card);
        if (target.dataset.card) setCurrent(target.dataset.card);
      }}
      onBlur={({ target }) =>
        // Chrome also tells of a card that is being removed.
        queueMicrotask(() => {
          if (target.isConnected && !document.activeElement?.matches("[data-card]")) held.current = false;
        })
      }
    >
      {LANES.map((lane, place) => {
        const tasks = lanes[place] ?? [];
        const limit = Math.max(room[lane] ?? FIRST_CARDS, tasks.findIndex((task) => task.task_id === stop) + 1);
        return (
          <div key={lane} className={style.lane} data-empty={!tasks.length}>
            <Heading className="row">
              <span id={`${id}${place}`}>{lane}</span>{" "}
              <Badge tone={!place && tasks.length ? "warn" : "neutral"}>{count(tasks.length)}</Badge>
            </Heading>
            <ul aria-labelledby={`${id}${place}`}>
              {tasks.slice(0, limit).map((task) => (
                <Card key={task.task_id} task={task} stop={task.task_id === stop} after={awaited(task, all)} />
              ))}
            </ul>
            {tasks.length > limit && (
              <Button look="quiet" onClick={() => setRoom({ ...room, [lane]: limit * 4 })}>
                Show more ({count(tasks.length - limit)} left)
              </Button>
            )}
          </div>
        );
      })}
    </div>
  );
}

/** The tasks that it still waits for. One that is not on the board has finished. */
function awaited(task: Task, all: Map<string, Task>): string {
  if (isFinished(task)) return "";
  const open = task.after.flatMap((id) => all.get(id) ?? []).filter(({ status }) => status !== "completed");
  return open.map((each) => `${titleOf(each)} (${each.status})`).join(", ");
}

const Card = memo(function Card({ task, stop, after }: { task: Task; stop: boolean; after: string }) {
  const { task_id, name, prompt, agent, attempts, cost_usd, reason } = task;
  const figures = [visible(agent), attempts > 1 && plural(attempts, "attempt"), cost_usd > 0 && money(cost_usd)];
  return (
    <li>
      <Link href={`/tasks/${task_id}`} className={style.card} tabIndex={stop ? 0 : -1} data-card={task_id}>
        <strong className={style.few}>{titleOf(task)}</strong>
        {name && <span className="clip muted">{visible(prompt)}</span>}
        <span className={style.marks}>
          <TaskStatus task={task} />
          <Priority task={task} />
          {task.local_only && <Lock role="img" aria-label="Local only" />}
        </span>
        {after ? (
          <small className={style.few}>After {after}</small>
        ) : (
          reason && (
            <small className={style.few}>
              <Ticks text={visible(reason)} />
            </small>
          )
        )}
        {figures.some(Boolean) && <small>{figures.filter(Boolean).join(" · ")}</small>}
      </Link>
    </li>
  );
});
