import { CircleCheck, FileText, GitBranch } from "lucide-react";
import { useState } from "react";
import type { Of } from "../../api/client";
import { Button, LinkButton } from "../../ui/Button";
import { FileBox, FileDiff } from "../../ui/Diff";
import { count, plural, visible, words } from "../../ui/format";
import { Badge } from "../../ui/Marks";
import { Section } from "../../ui/Page";
import { Empty, Loaded } from "../../ui/States";
import { useDisk } from "./disk";
import { fileUrl } from "./links";
import { GitMark, gitState } from "./marks";
import { Remote } from "./Remote";
import style from "./View.module.css";

const AREAS = ["conflicted", "staged", "changed", "untracked"] as const;
const FIRST_FILES = 50;
// Each open file costs a git command, so only a short list starts open.
const OPEN_FILES = 4;

export function Git({ workspaceId }: { workspaceId: string }) {
  const query = useDisk("GetGitStatus", { workspace_id: workspaceId });
  return (
    <Loaded query={query}>
      {(status) =>
        !status.repository ? (
          <Empty icon={GitBranch} title="This folder is not in a git repository">
            Terret records what runs change all the same. See Changes.
          </Empty>
        ) : (
          <>
            <Branch status={status} />
            <Remote workspaceId={workspaceId} />
            {status.files.length + status.withheld === 0 && (
              <Empty icon={CircleCheck} title="Nothing to commit">
                No file is staged, changed or untracked.
              </Empty>
            )}
            {AREAS.map((area) => (
              <Area
                key={area}
                workspaceId={workspaceId}
                title={words(area)}
                files={status.files.filter((file) => file.area === area)}
                startOpen={status.files.length <= OPEN_FILES}
              />
            ))}
            {status.more > 0 && <p className="muted">The list stops here. {count(status.more)} more files differ.</p>}
            {status.withheld > 0 && <p className="muted">Your rules leave out {plural(status.withheld, "file")}.</p>}
          </>
        )
      }
    </Loaded>
  );
}

function Branch({ status: { branch, commit, upstream, ahead, behind } }: { status: Of<"GitStatus"> }) {
  return (
    <div className="row wrap">
      <GitBranch className="muted" />
      <strong className="clip">{visible(branch) || "No branch is checked out"}</strong>
      <span className="muted">{commit ? <code>{commit.slice(0, 7)}</code> : "No commits yet"}</span>
      {ahead > 0 && <Badge tone="accent">{count(ahead)} ahead</Badge>}
      {behind > 0 && <Badge tone="warn">{count(behind)} behind</Badge>}
      {upstream && (
        <span className="muted clip" title="As of the last fetch">
          {ahead + behind ? "compared with" : "level with"} {visible(upstream)}
        </span>
      )}
    </div>
  );
}

interface AreaProps {
  workspaceId: string;
  title: string;
  files: Of<"GitFile">[];
  startOpen: boolean;
}

function Area({ workspaceId, title, files, startOpen }: AreaProps) {
  const [shown, setShown] = useState(FIRST_FILES);
  if (!files.length) return null;
  return (
    <Section title={title} actions={<span className="muted">{plural(files.length, "file")}</span>}>
      <div className={`stack ${style.files}`}>
        {files.slice(0, shown).map((file) => (
          <FileBox
            key={file.path}
            path={file.path}
            startOpen={startOpen}
            marks={
              <>
                <GitMark state={gitState(file)} />
                {file.old_path && <small className="muted">was {visible(file.old_path)}</small>}
              </>
            }
            actions={
              file.kind !== "deleted" &&
              !file.path.endsWith("/") && (
                <LinkButton icon={FileText} label={`Open ${file.path}`} href={fileUrl(workspaceId, file.path)} />
              )
            }
          >
            <Patch workspaceId={workspaceId} file={file} />
          </FileBox>
        ))}
        {files.length > shown && (
          <Button look="quiet" onClick={() => setShown(shown * 4)}>
            Show more ({plural(files.length - shown, "file")} left)
          </Button>
        )}
      </div>
    </Section>
  );
}

function Patch({ workspaceId, file: { path, area, old_path } }: { workspaceId: string; file: Of<"GitFile"> }) {
  return (
    <Loaded query={useDisk("GetGitDiff", { workspace_id: workspaceId, path, area, old_path })}>
      {({ files: [file] }) => <FileDiff {...(file ?? { path, diff: "", note: "git shows no difference" })} />}
    </Loaded>
  );
}
