--  Two tasks, each of which keeps one buffer.
procedure Workflow_Tasks is
   type Buffer is access String;
   Frames, Routes : Buffer with Volatile;

   task Camera;
   task Navigator;

   task body Camera is
   begin
      Frames := new String (1 .. 3_000_000);
   end Camera;

   task body Navigator is
   begin
      Routes := new String (1 .. 2_000_000);
   end Navigator;
begin
   null;
end Workflow_Tasks;
