// Whoever wrote a repository wrote its skills, so none is offered until the user has seen it and said so.
import { useQuery } from "@tanstack/react-query";
import { ChevronRight, ShieldQuestion } from "lucide-react";
import { useState } from "react";
import { ApiError, call, type Of } from "../../api/client";
import { queries, useChange, useMay, useRead } from "../../api/queries";
import { Action, Button } from "../../ui/Button";
import { Code } from "../../ui/Code";
import { Buttons, Dialog } from "../../ui/Dialog";
import { Checkbox } from "../../ui/Form";
import { plural, visible } from "../../ui/format";
import { Failed, Loaded, Problem } from "../../ui/States";
import { FileText } from "./FileText";
import style from "./Skills.module.css";

const OPEN_AT_FIRST = 3;

type Skill = Of<"Skill">;

/** Reads the workspace's skills, and says so if any wait for the user's answer. Otherwise it shows nothing. */
export function TrustSkills({ workspaceId: workspace_id }: { workspaceId: string }) {
  const [reviewing, review] = useState<Skill[]>();
  const may = useMay("member");
  // Each run reads them too, so news needs only the list again.
  const read = useQuery({
    queryKey: ["ReadWorkspaceSkills", workspace_id],
    queryFn: async () => {
      const found = await call("ReadWorkspaceSkills", { workspace_id });
      await queries.invalidateQueries({ queryKey: ["ListSkills"] });
      return found;
    },
    enabled: !!workspace_id,
    refetchOnMount: "always",
    meta: { fixed: true },
  });
  const list = useRead("ListSkills", { workspace_id, status: "untrusted", limit: 100 }, { enabled: read.isSuccess });
  const { skills = [], total = 0 } = list.data ?? {};
  const failed = read.error ? read : list;
  return (
    <>
      {failed.error && (
        <Failed
          error={new Error(`The workspace's skills could not be read. ${failed.error.message}`)}
          retry={() => failed.refetch()}
        />
      )}
      {total > 0 && (
        <div className={style.notice} data-tone="warn">
          <ShieldQuestion />
          <span className="grow">
            This workspace has {plural(total, "skill")} that you have not trusted, so{" "}
            {total === 1 ? "it is" : "they are"} left out.
          </span>
          {may && <Button onClick={() => review(skills)}>Review{total > skills.length && ` ${skills.length}`}</Button>}
        </div>
      )}
      {reviewing && (
        <Review
          workspaceId={workspace_id}
          skills={reviewing}
          onClose={() => {
            review(undefined);
            void read.refetch();
          }}
        />
      )}
    </>
  );
}

interface ReviewProps {
  workspaceId: string;
  /** As they were when it opened. The answer is for these digests, whatever has changed since. */
  skills: Skill[];
  onClose: () => void;
}

export function Review({ workspaceId: workspace_id, skills: opened, onClose }: ReviewProps) {
  const [skills, setSkills] = useState(opened);
  const [left, setLeft] = useState<string[]>([]);
  const answer = useChange("TrustSkills");
  const chosen = skills.filter(({ skill_id }) => !left.includes(skill_id));
  const send = (refuse: boolean) => {
    const shown = chosen.map(({ skill_id, digest, name }) => ({ skill_id, digest, name }));
    answer.mutate({ workspace_id, skills: shown, refuse }, { onSuccess: onClose });
  };
  async function showAnew() {
    const now = await Promise.all(skills.map(({ skill_id }) => call("GetSkill", { skill: skill_id, workspace_id })));
    setSkills(now.flatMap(({ skill }) => skill ?? []));
    answer.reset();
  }
  return (
    <Dialog title="Trust this workspace's skills?" wide onClose={onClose}>
      <p className="muted">
        A skill instructs the model, and may bring scripts for it to run. You are asked again after any change.
      </p>
      {skills.map((skill) => (
        <div key={skill.skill_id} className={style.reviewed}>
          <Checkbox
            checked={chosen.includes(skill)}
            onChange={({ target }) =>
              setLeft(target.checked ? left.filter((id) => id !== skill.skill_id) : [...left, skill.skill_id])
            }
          >
            <strong>{visible(skill.name)}</strong> <span className="muted">{visible(skill.source)}</span>
          </Checkbox>
          <p>{visible(skill.description)}</p>
          <Contents skill={skill} workspace={workspace_id} startOpen={skills.length <= OPEN_AT_FIRST} />
        </div>
      ))}
      <Problem error={answer.error} />
      <Buttons>
        {answer.error instanceof ApiError && answer.error.kind === "conflict" && (
          <Action run={showAnew}>Show them as they are now</Action>
        )}
        <Button onClick={onClose}>Not now</Button>
        <Button disabled={!chosen.length} busy={answer.isPending && answer.variables.refuse} onClick={() => send(true)}>
          Do not trust
        </Button>
        <Button
          look="primary"
          disabled={!chosen.length}
          busy={answer.isPending && !answer.variables.refuse}
          onClick={() => send(false)}
        >
          Trust {plural(chosen.length, "skill")}
        </Button>
      </Buttons>
    </Dialog>
  );
}

// As plain text, since Markdown can hide from a reader what a model would still read.
function Contents({ skill, workspace, startOpen }: { skill: Skill; workspace: string; startOpen: boolean }) {
  const [open, setOpen] = useState(startOpen ? ["SKILL.md"] : []);
  const version = { skill: skill.skill_id, workspace_id: workspace, version: skill.digest };
  const detail = useRead("GetSkill", version, { fixed: true, enabled: open.length > 0 });
  return ["SKILL.md", ...(detail.data?.content?.files ?? [])].map((path) => (
    <div key={path}>
      <Button
        look="quiet"
        icon={ChevronRight}
        className={style.fold}
        aria-expanded={open.includes(path)}
        onClick={() => setOpen(open.includes(path) ? open.filter((each) => each !== path) : [...open, path])}
      >
        <code className="clip">{visible(path)}</code>
      </Button>
      {open.includes(path) &&
        (path === "SKILL.md" ? (
          <Loaded query={detail}>{({ content }) => <Code text={content?.body ?? ""} wrap />}</Loaded>
        ) : (
          <FileText version={version} path={path} />
        ))}
    </div>
  ));
}
