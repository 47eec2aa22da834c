import { keepPreviousData, useInfiniteQuery } from "@tanstack/react-query";
import { FileText, Undo2 } from "lucide-react";
import { use, useState } from "react";
import { call, type Of } from "../../api/client";
import { SharedBy } from "../../api/queries";
import { Button, LinkButton } from "../../ui/Button";
import { Changes as Counts, FileBox, FileDiff } from "../../ui/Diff";
import { plural } from "../../ui/format";
import { Badge } from "../../ui/Marks";
import { Loaded, More } from "../../ui/States";
import { useHistoryVersion } from "./history";
import { fileUrl } from "./links";
import { LeftOut, Restorer } from "./Restorer";

const FIRST_FILES = 50;
// Files start folded once this many lines are on show.
const OPEN_LINES = 1200;

interface Props {
  workspaceId: string;
  runId?: string;
  stepId?: string;
  sessionId?: string;
  /** Changes as the run goes on, for a reader, who cannot follow the workspace's log. */
  progress?: number;
}

/** What a run, a step or a whole session changed. A run's or a step's files can be taken back one by one. */
export function Changes(props: Props) {
  const { workspaceId, runId, stepId, sessionId } = props;
  return <Reviewed key={[workspaceId, runId, stepId, sessionId].join()} {...props} />;
}

function Reviewed({ workspaceId, runId, stepId, sessionId, progress }: Props) {
  const subject = { workspace_id: workspaceId, run_id: runId, step_id: stepId, session_id: sessionId };
  const version = useHistoryVersion(workspaceId);
  const [shown, setShown] = useState(FIRST_FILES);
  const query = useInfiniteQuery({
    queryKey: ["disk", workspaceId, "GetDiff", subject, version, use(SharedBy) && progress],
    queryFn: ({ pageParam, signal }) => call("GetDiff", { ...subject, compare: true, offset: pageParam }, signal),
    initialPageParam: 0,
    getNextPageParam: (page) => page.next_offset || null,
    enabled: version !== undefined,
    meta: { fixed: true },
    placeholderData: keepPreviousData,
  });
  return (
    <div className="stack">
      <Loaded query={query}>
        {({ pages }) => {
          const files = pages.flatMap((page) => page.files);
          const leftOut = pages[0]?.left_out ?? [];
          if (!files.length && !leftOut.length) return <p className="muted">No changes to files are on record.</p>;
          const total = (name: "added_lines" | "removed_lines") => files.reduce((sum, file) => sum + file[name], 0);
          let lines = 0;
          return (
            <>
              {files.length > 1 && (
                <p className="row muted">
                  {query.hasNextPage && "The first "}
                  {plural(files.length, "file")}{" "}
                  <Counts added={total("added_lines")} removed={total("removed_lines")} />
                </p>
              )}
              {files.slice(0, shown).map((file, place) => {
                const startOpen = lines < OPEN_LINES;
                lines += file.added_lines + file.removed_lines + 10;
                return <File key={`${place} ${file.path}`} file={file} subject={subject} startOpen={startOpen} />;
              })}
              {files.length > shown ? (
                <Button look="quiet" onClick={() => setShown(shown * 4)}>
                  Show more ({plural(files.length - shown, "file")} left)
                </Button>
              ) : (
                <More query={query} />
              )}
              <LeftOut items={leftOut} />
            </>
          );
        }}
      </Loaded>
    </div>
  );
}

interface FileProps {
  file: Of<"FileChange">;
  subject: { workspace_id: string; run_id?: string; step_id?: string };
  startOpen: boolean;
}

function File({ file, subject, startOpen }: FileProps) {
  const { path, kind, taken_back, changed_since } = file;
  const present = !use(SharedBy) && !path.endsWith("/") && kind !== (taken_back ? "created" : "deleted");
  const marks = (
    <>
      {file.diff && <Counts added={file.added_lines} removed={file.removed_lines} />}
      {kind === "created" && <Badge tone="good">New</Badge>}
      {kind === "deleted" && <Badge tone="bad">Deleted</Badge>}
      {taken_back && <Badge>Taken back</Badge>}
      {changed_since && <Badge tone="warn">Changed since</Badge>}
    </>
  );
  const actions = (
    <>
      {present && <LinkButton icon={FileText} label={`Open ${path}`} href={fileUrl(subject.workspace_id, path)} />}
      {(subject.run_id || subject.step_id) && (
        <Restorer
          icon={Undo2}
          label={`Take back ${path}`}
          disabled={taken_back}
          run={(skip_conflicts) => call("Undo", { ...subject, path, skip_conflicts })}
        />
      )}
    </>
  );
  return (
    <FileBox path={path} marks={marks} actions={actions} startOpen={startOpen}>
      <FileDiff {...file} />
    </FileBox>
  );
}
